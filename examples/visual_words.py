"""Learns a visual vocabulary from local descriptors, and finds each image's most similar by their histograms.

usage: visual_words.py DESCRIPTORS IMAGES WORDS, where the .npy file IMAGES numbers each descriptor's image
"""

import sys

import numpy as np

import nearcode

descriptors, images, words = nearcode.read(sys.argv[1]), np.load(sys.argv[2]), int(sys.argv[3])

vocabulary = nearcode.kmeans(descriptors, words)
# For new images, the words are nearcode.assign(vocabulary.centroids, their_descriptors).
histograms = np.zeros((images.max() + 1, words), np.float32)
np.add.at(histograms, (images, vocabulary.labels), 1)

distances, ids = nearcode.search_self(histograms, k=1, metric="cosine")
for image in range(len(histograms)):
    print(f"image {image} is most like image {ids[image, 0]}, with a cosine of {1 - distances[image, 0]:.2f}")
