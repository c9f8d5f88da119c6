"""A type of node from outside the package: a wind that blows from one of eight directions."""

import numpy as np

import bayes_egm as egm


class Compass(egm.families.NodeType):
    name = "compass"

    def tabulate(self, column, weights):
        points = np.arange(8)
        circle = np.column_stack([np.cos(points * np.pi / 4), np.sin(points * np.pi / 4)])
        return egm.families.Support(points, statistics=circle, scores=circle)

    def score_labels(self, support, coding):
        return "north", "east"
