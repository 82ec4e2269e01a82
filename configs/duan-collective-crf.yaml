# Duan et al. 2008, Eq. 8 and 11: the mean beat vector and the anchor space, with edges between correlated labels.
features: {sets: [duan]}
model: crf
pair_threshold: 0.1
crf: {feature_edges: false}
