# Duan et al. 2008, Eq. 8 without edges: the mean beat vector and the anchor space.
features: {sets: [duan]}
model: crf
collective: false
