"""Plots clusters and profiles of ggplot2's diamonds (Hadley Wickham), which plotnine ships.

It writes clusters.png in the current directory, so run it from docs/ to update that image.
"""

import matplotlib.pyplot as plt
from plotnine.data import diamonds

from kentroid import KPrototypes, plot

features = diamonds[["carat", "price", "depth", "table", "cut", "color", "clarity"]]
model = KPrototypes(4, random_state=0).fit(features)

figure, (cluster_axes, profile_axes) = plt.subplots(1, 2, figsize=(11, 4.2), layout="constrained")
plot.clusters(model, features, ax=cluster_axes).title.set_fontsize(10)
plot.profiles(model, features, ax=profile_axes).set_title("what sets each apart", fontsize=10)
figure.savefig("clusters.png", dpi=80)
print("Wrote clusters.png")
