//! Writes the event that declares a chunk's types. It holds a tree of elements with attributes, whose strings are all in one table.

use indexmap::IndexSet;

use super::types::{Declaration, Field, Held, Kind, TYPES, Type};
use super::wire::{Bytes, Value};

const METADATA: u64 = 0;

struct Element {
    name: &'static str,
    attributes: Vec<(String, String)>,
    children: Vec<Self>,
}

impl Element {
    fn new(name: &'static str, children: impl IntoIterator<Item = Self>) -> Self {
        Self { name, attributes: Vec::new(), children: children.into_iter().collect() }
    }

    fn with(mut self, key: impl ToString, value: impl ToString) -> Self {
        self.attributes.push((key.to_string(), value.to_string()));
        self
    }

    fn write<'a>(&'a self, strings: &mut IndexSet<&'a str>, out: &mut Bytes) {
        let mut place = |text: &'a str| strings.insert_full(text).0 as u64;
        out.numbers([place(self.name), self.attributes.len() as u64]);
        for (key, value) in &self.attributes {
            out.numbers([place(key), place(value)]);
        }
        out.number(self.children.len() as u64);
        for child in &self.children {
            child.write(strings, out);
        }
    }
}

fn annotation(class: Type) -> Element {
    Element::new("annotation", []).with("class", class as u64)
}

fn field(Field(name, label, class, held): &Field) -> Element {
    let label = (!label.is_empty()).then(|| annotation(Type::Label).with("value", label));
    let mut field = Element::new("field", label).with("name", name).with("class", *class as u64);
    match held {
        Held::Inline => field,
        Held::Key => field.with("constantPool", true),
        Held::Array => field.with("dimension", 1),
        Held::Unit(class, unit) => {
            field.children.push(annotation(*class).with("value", unit));
            field
        }
    }
}

fn class(Declaration { id, name, kind, fields }: &Declaration) -> Element {
    let mut class = Element::new("class", fields.iter().map(field)).with("name", name).with("id", *id as u64);
    match kind {
        Kind::Plain => class,
        Kind::Simple => class.with("simpleType", true),
        Kind::Annotation => class.with("superType", "java.lang.annotation.Annotation"),
        Kind::Event(label, path) => {
            let add = |category: Element, (place, name)| category.with(format!("value-{place}"), name);
            let category = path.iter().enumerate().fold(annotation(Type::Category), add);
            class.children.extend([annotation(Type::Label).with("value", label), category]);
            class.with("superType", "jdk.jfr.Event")
        }
    }
}

/// The event's body. `utc_offset` is in seconds.
pub fn body(utc_offset: i32) -> Bytes {
    let region =
        Element::new("region", []).with("locale", "en_US").with("gmtOffset", 1000 * i64::from(utc_offset));
    let root = Element::new("root", [Element::new("metadata", TYPES.iter().map(class)), region]);
    let (mut strings, mut tree, mut body) = (IndexSet::new(), Bytes::default(), Bytes::default());
    root.write(&mut strings, &mut tree);
    let (start, duration, id) = (0, 0, 1);
    body.numbers([METADATA, start, duration, id, strings.len() as u64]);
    body.values(strings.into_iter().map(|text| Value::Text(Some(text))));
    body.0.extend(tree.0);
    body
}
