"""A demonstration on ggplot2's diamonds (Hadley Wickham), which the plotnine package ships.

It fits all four algorithms, and then writes segments.html in the current directory.
"""

from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd
from plotnine.data import diamonds

from kentroid import KMeans, KMedoids, KModes, KPrototypes, segment

pd.set_option("display.width", 120, "display.precision", 2)


def fit_and_print(title, model, table):
    start = perf_counter()
    model.fit(table)
    print(f"\n{title}\n{model!r}, fitted in {1000 * (perf_counter() - start):.0f} ms")
    centers = model.centers_table()
    centers.insert(0, "diamonds", np.bincount(model.labels_))
    sort_column = "price" if "price" in table else "diamonds"
    print(centers.sort_values(sort_column).rename_axis("cluster").to_string())


print(f"{len(diamonds):,} diamonds, with the columns {', '.join(diamonds.columns)}")
fit_and_print("Price tiers, each by its mean", KMeans(4), diamonds[["price"]])
fit_and_print(
    "Price tiers, each by a real diamond", KMedoids(4, random_state=0), diamonds[["price"]]
)
fit_and_print("Segments by grade", KModes(5, random_state=0), diamonds[["cut", "color", "clarity"]])
fit_and_print("Segments by all columns", KPrototypes(5, random_state=0), diamonds)

start = perf_counter()
segmentation = segment(diamonds, exclude=["price"])
print(
    f"\nComplete analysis in one call\n"
    f"segment(), done in {1000 * (perf_counter() - start):.0f} ms\n{segmentation}"
)
segmentation.to_html("segments.html", title="Diamonds")
print(f"\nOpen {Path('segments.html').resolve().as_uri()} for the full report.")
