"""Medoids are robust: a few outlier prices shift the k-means centers, but not the medoids."""

import numpy as np
from plotnine.data import diamonds

from kentroid import KMeans, KMedoids

clean_prices = diamonds[["price"]].to_numpy(float)
corrupted_prices = clean_prices.copy()
# Multiply 20 of the 53,940 prices by 10, as an extra digit would.
corrupted_prices[
    np.random.default_rng(0).choice(np.flatnonzero(clean_prices > 10_000), 20, replace=False)
] *= 10

for model in (KMeans(4), KMedoids(4, random_state=0)):
    for name, prices in (("clean", clean_prices), ("mistyped", corrupted_prices)):
        centers = np.sort(model.fit(prices).cluster_centers_.ravel())
        print(f"{type(model).__name__:9} {name:9}", *(f"{center:9,.0f}" for center in centers))
