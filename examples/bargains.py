"""Bargains among ggplot2's diamonds (Hadley Wickham), which the plotnine package ships.

Distance from a price tier's center shows only that a price is high or low. A bargain has a low
price *for its features*, so the clusters exclude the price, which is then compared within each one.
"""

import numpy as np
from plotnine.data import diamonds

from kentroid import KMeans

GRADES = ["cut", "color", "clarity"]
MIN_CLUSTER_SIZE = 20

# A weight that is inconsistent with the dimensions is a data entry error, and a false positive.
density = diamonds["carat"] / (diamonds["x"] * diamonds["y"] * diamonds["z"])
valid_diamonds = diamonds[(density / density.median()).between(0.9, 1.1)].copy()

# The grades are ordered, so they are encoded as ranks. One color grade is scaled to equal 10% in
# weight, one cut grade to half of that, and one clarity grade to twice that.
features = valid_diamonds[GRADES].apply(lambda grade: grade.cat.codes) * [0.5, -1, 2]
features["weight"] = np.log(valid_diamonds["carat"]) / np.log(1.1)
valid_diamonds["cluster"] = KMeans(600, random_state=0).fit_predict(features)

# Below-median quality within a cluster explains a low price. Higher is better in every feature.
meets_median_quality = (
    features >= features.groupby(valid_diamonds["cluster"]).transform("median")
).all(axis=1)

price_per_carat = valid_diamonds["price"] / valid_diamonds["carat"]
cluster_prices = price_per_carat.groupby(valid_diamonds["cluster"])
valid_diamonds["peers"] = cluster_prices.transform("size")
valid_diamonds["usual_price"] = (
    (cluster_prices.transform("median") * valid_diamonds["carat"]).round().astype(int)
)
valid_diamonds["discount"] = 1 - valid_diamonds["price"] / valid_diamonds["usual_price"]

print(f"{len(valid_diamonds):,} of {len(diamonds):,} diamonds have a consistent weight and size.")
print(
    f"Half are priced within {valid_diamonds['discount'].abs().median():.0%} of the cluster median."
)
bargains = valid_diamonds[
    meets_median_quality & (valid_diamonds["peers"] >= MIN_CLUSTER_SIZE)
].nlargest(10, "discount")
output_table = bargains[["carat", *GRADES, "price", "usual_price", "discount", "peers"]]
print(output_table.to_string(formatters={"discount": "{:.0%}".format}))
print("These are candidates only: the data omits fluorescence, treatment and certificates.")
