# Duan et al. 2008, Eq. 4: a mixture for the presence and the absence of each label.
features: {sets: [duan]}
model: gmm
collective: false
