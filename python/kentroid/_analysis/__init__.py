"""Analysis of a clustering: the choice of k, profiles, outliers, representatives and stability.

Only `inputs`, `columns`, `encoded_rows`, `cluster_analysis` and `pairwise` use the internals of the
estimators and the core. All other analysis, plotting and report modules go through those five.
"""
