//! Tests of the core against naive oracles. They form one binary, so the library is linked once.

mod api;
mod assignment;
mod constraints;
mod distances;
mod extremes;
mod kernels;
mod means;
mod medoids;
mod one_dim;
mod outliers;
mod runtime;
mod sequences;
mod support;
mod tables;
