//! Lets tests and benchmarks record and override the strategy choices of a call.

use std::sync::{Mutex, PoisonError};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::error::{Error, Result};

/// The choices to force, and a record of those that were made, both by name.
#[derive(Default)]
pub struct Inspector {
    forced: Map<String, Value>,
    recorded: Mutex<Map<String, Value>>,
}

impl Inspector {
    /// Forces these choices. For a choice with fields, only the fields that are given change.
    pub fn with_forced_choices(forced: Map<String, Value>) -> Self {
        Self { forced, ..Self::default() }
    }

    /// The latest choice of each name.
    pub fn choices(&self) -> Map<String, Value> {
        self.recorded.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(super) fn record_choice<T: Serialize + DeserializeOwned>(
        &self,
        name: &str,
        choice: T,
    ) -> Result<T> {
        let to_error = |error| Error::Invalid(format!("The forced {name} is invalid: {error}"));
        let mut choice = serde_json::to_value(choice).map_err(to_error)?;
        match (&mut choice, self.forced.get(name).cloned()) {
            (Value::Object(fields), Some(Value::Object(forced))) => fields.extend(forced),
            (choice, Some(forced)) => *choice = forced,
            (_, None) => {}
        }
        self.recorded
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .insert(name.into(), choice.clone());
        serde_json::from_value(choice).map_err(to_error)
    }
}
