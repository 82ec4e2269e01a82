# Duan et al. 2008, Eq. 7: mixtures for each label, and for the four states of each correlated pair.
features: {sets: [duan]}
model: gmm
pair_threshold: 0.1
gmm: {components: 8, alpha: 1.0}
