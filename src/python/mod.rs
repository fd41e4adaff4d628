//! The extension module `kentroid._kentroid`. It borrows arrays, runs a job and returns arrays.

mod arrays;
mod columns;
mod fit;
mod format;
mod job;
mod messages;
mod model;
mod objective;
mod rows;
mod schema;
mod scores;
mod sequences;
mod source;
mod values;

use pyo3::prelude::*;

#[pymodule]
mod _kentroid {
    #[pymodule_export]
    #[expect(non_upper_case_globals, reason = "Python's name for it")]
    const __version__: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_export]
    use super::arrays::are_all_in_range;
    #[pymodule_export]
    use super::columns::{ArrowColumn, factorize_column, stack_columns};
    #[pymodule_export]
    use super::fit::{Stream, fit_rows, fit_source};
    #[pymodule_export]
    use super::format::{format_document, parse_document, read_document, write_document};
    #[pymodule_export]
    use super::job::{Inspector, NotFiniteError, get_available_threads, list_instruction_sets};
    #[pymodule_export]
    use super::model::Model;
    #[pymodule_export]
    use super::objective::Objective;
    #[pymodule_export]
    use super::schema::{Schema, SchemaBuilder};
    #[pymodule_export]
    use super::scores::compute_projection_histograms;
    #[pymodule_export]
    use super::source::{Pass, Summary, choose_coreset_size, draw_rows};
}
