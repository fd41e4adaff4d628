//! Categories that only the host language can represent, such as Python tuples or enum members.

use std::any::Any;
use std::cell::RefCell;
use std::fmt::{self, Debug, Formatter};
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::Value;

/// An object that the core can only compare and print.
pub trait HostObject: Any + Send + Sync {
    /// A hash that is the same for equal objects.
    fn hash_code(&self) -> u64;
    /// Whether the two objects are equal.
    fn is_equal_to(&self, other: &dyn HostObject) -> bool;
    /// The object as ASCII text.
    fn format_ascii(&self) -> String;
}

/// A shared reference to a [`HostObject`].
#[derive(Clone)]
pub struct Object(Arc<Parts>);

struct Parts {
    host: Box<dyn HostObject>,
    alias: Option<Value<'static>>,
    number: Option<f64>,
}

impl Object {
    /// Wraps `host`. It is compared as `alias` if there is one, and read as `number`.
    pub fn new(host: impl HostObject, alias: Option<Value<'static>>, number: Option<f64>) -> Self {
        Self(Arc::new(Parts { host: Box::new(host), alias, number }))
    }

    /// The wrapped object.
    pub fn host(&self) -> &dyn HostObject {
        &*self.0.host
    }

    pub(crate) fn alias(&self) -> Option<&Value<'static>> {
        self.0.alias.as_ref()
    }

    pub(crate) fn number(&self) -> Option<f64> {
        self.0.number
    }
}

impl PartialEq for Object {
    fn eq(&self, other: &Self) -> bool {
        let (host, other_host) = (self.host(), other.host());
        Arc::ptr_eq(&self.0, &other.0)
            || host.hash_code() == other_host.hash_code() && host.is_equal_to(other_host)
    }
}

impl Eq for Object {}

impl Hash for Object {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.host().hash_code());
    }
}

impl Debug for Object {
    fn fmt(&self, formatter: &mut Formatter) -> fmt::Result {
        formatter.write_str(&self.host().format_ascii())
    }
}

thread_local! {
    /// Serde passes no context, so the table of the current call is thread-local.
    static OBJECT_TABLE: RefCell<Vec<Object>> = const { RefCell::new(Vec::new()) };
}

/// Runs `serde_call`, in which an [`Object`] is serialized as its index in `objects`.
///
/// Serialization appends to `objects`. The host language transports them beside the message.
pub fn with_object_table<T>(objects: &mut Vec<Object>, serde_call: impl FnOnce() -> T) -> T {
    let outer_objects = OBJECT_TABLE.replace(std::mem::take(objects));
    let result = serde_call();
    *objects = OBJECT_TABLE.replace(outer_objects);
    result
}

impl Serialize for Object {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let index = OBJECT_TABLE.with_borrow_mut(|objects| {
            objects.push(self.clone());
            objects.len() - 1
        });
        index.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Object {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let index = usize::deserialize(deserializer)?;
        OBJECT_TABLE
            .with_borrow(|objects| objects.get(index).cloned())
            .ok_or_else(|| de::Error::custom(format!("object index {index} is out of range")))
    }
}
