# Sordo et al. 2011: a weighted vote of the nearest songs by Euclidean distance.
features: {sets: [sordo]}
model: knn
knn: {neighbours: 18, threshold: 0.2, distance: euclidean}
