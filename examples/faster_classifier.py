"""Speed up a classifier with PCA that is learned on the training set alone.

PCA does not prevent overfitting: it drops directions without looking at the labels, and may drop the one
that matters. Use regularization for that, and use PCA only if the raw features prove too slow.

Needs scikit-learn, for the images and the classifier.
"""

import time

import numpy as np
from scipy.ndimage import zoom
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.svm import SVC

import eigenmeans as em

digits = load_digits()
X = zoom(digits.images, (1, 4, 4), order=1).reshape(len(digits.images), -1)  # enlarged to 32 x 32 pixels
train, test, train_labels, test_labels = train_test_split(X, digits.target, random_state=0)
train = np.vstack([np.roll(train, shift, axis=1) for shift in (-2, 0, 2)])  # with copies shifted horizontally
train_labels = np.tile(train_labels, 3)


def evaluate_classifier(name: str, train: np.ndarray, test: np.ndarray) -> float:
    """Return a classifier's accuracy on the test rows, and print it with the time it took."""
    start = time.perf_counter()
    accuracy = SVC().fit(train, train_labels).score(test, test_labels)
    print(f"{name}: {train.shape[1]} features, accuracy {accuracy:.1%}, {time.perf_counter() - start:.2f} s")
    return accuracy


raw_accuracy = evaluate_classifier("raw pixels", train, test)

start = time.perf_counter()
pca = em.PCA(0.99).fit(train)  # fitting on the test rows too would leak them into the model
reduced_train, reduced_test = pca.transform(train), pca.transform(test)
print(f"PCA: {time.perf_counter() - start:.2f} s, paid once for any number of classifiers")

reduced_accuracy = evaluate_classifier("after PCA", reduced_train, reduced_test)
print("PCA does not prevent overfitting: regularize the classifier for that.")
