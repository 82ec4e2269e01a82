# Sordo et al. 2011: the same vote, with a distance of four parts (PCA, timbre, tempo, semantic).
features: {sets: [sordo]}
model: knn
knn: {neighbours: 18, threshold: 0.2, distance: hybrid}
