"""A term from outside the package: a cycle over the months of the year."""

import numpy as np

import bayes_egm as egm


class Season(egm.terms.Term):
    role = "season"

    def columns(self, data):
        angle = 2 * np.pi * data.column("month") / 12
        return {"cosine": np.cos(angle), "sine": np.sin(angle)}

    def sentences(self, design):
        return ["Each node followed a yearly cycle."]
