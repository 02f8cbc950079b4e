"""K-means on one in-memory matrix: fits, mini-batches, initialization, prediction and the silhouette."""
