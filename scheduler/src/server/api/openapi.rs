//! A table of routes that also writes their OpenAPI document, from the types that they take and give.

use std::sync::Arc;

use anagrammer_proto::api::Problem;
use anagrammer_proto::command::Channel;
use axum::Router;
use axum::handler::Handler;
use axum::routing::{MethodFilter, on};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Value, json};

use crate::server::App;

/// The content type of files and logs.
pub const BYTES: &str = "application/octet-stream";

/// In the document, stands for a body that is a `T` or a list of them.
pub struct OneOrMany<T>(T);

impl<T: JsonSchema> JsonSchema for OneOrMany<T> {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        format!("OneOrMany{}", T::schema_name()).into()
    }

    fn json_schema(schemas: &mut SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({"oneOf": [schemas.subschema_for::<T>(), schemas.subschema_for::<Vec<T>>()]})
    }
}

/// Routes under `/api/v1`, and what has been said of each.
///
/// The schemas take longer to make than all the rest of a server's start, so only a table that is made for
/// [`Self::document`] has them.
#[derive(Default)]
pub struct Table {
    router: Router<Arc<App>>,
    description: Option<Description>,
}

struct Description {
    paths: Value,
    schemas: SchemaGenerator,
}

/// One route's entry in the document, which its methods fill in, and the document's schemas.
pub struct Operation<'a>(Option<(&'a mut Value, &'a mut SchemaGenerator)>);

macro_rules! methods {
    ($($name:ident: $method:ident),*) => {$(
        pub fn $name<T: 'static>(&mut self, path: &str, handler: impl Handler<T, Arc<App>>, summary: &str) -> Operation<'_> {
            self.router = std::mem::take(&mut self.router).route(path, on(MethodFilter::$method, handler));
            Operation(self.description.as_mut().map(|description| description.add(stringify!($name), path, summary)))
        }
    )*};
}

impl Table {
    methods!(get: GET, post: POST, put: PUT, patch: PATCH, delete: DELETE);

    /// The routes that `fill` adds to a table.
    pub fn router(fill: impl FnOnce(&mut Table)) -> Router<Arc<App>> {
        let mut table = Table::default();
        fill(&mut table);
        table.router
    }

    /// The OpenAPI document of those routes.
    pub fn document(fill: impl FnOnce(&mut Table)) -> Value {
        let settings =
            SchemaSettings::draft2020_12().with(|settings| settings.definitions_path = "/components/schemas".into());
        let description = Description { paths: json!({}), schemas: settings.into_generator() };
        let mut table = Table { router: Router::new(), description: Some(description) };
        fill(&mut table);
        table.description.map(Description::finish).unwrap_or_default()
    }
}

impl Description {
    fn add(&mut self, method: &str, path: &str, summary: &str) -> (&mut Value, &mut SchemaGenerator) {
        let names = path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
        let mut schema = |name| match name {
            "index" => json!(self.schemas.subschema_for::<u32>()),
            "channel" => json!(self.schemas.subschema_for::<Channel>()),
            _ => json!({"type": "string"}),
        };
        let parameters: Vec<_> =
            names.map(|name| json!({"name": name, "in": "path", "required": true, "schema": schema(name)})).collect();
        let words = path.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty());
        let id = Vec::from_iter(std::iter::once(method).chain(words)).join("_");
        let error = json!({"description": "An error", "content": content::<Problem>(&mut self.schemas)});
        let entry = &mut self.paths[format!("/api/v1{path}")][method];
        *entry = json!({
            "operationId": id,
            "summary": summary,
            "parameters": parameters,
            "responses": {"200": {"description": "Done"}, "default": error},
        });
        (entry, &mut self.schemas)
    }

    fn finish(mut self) -> Value {
        json!({
            "openapi": "3.1.0",
            "info": {"title": "Anagrammer", "version": env!("CARGO_PKG_VERSION")},
            "security": [{"token": []}],
            "paths": self.paths,
            "components": {
                "schemas": self.schemas.take_definitions(true),
                "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            },
        })
    }
}

impl Operation<'_> {
    /// A body of JSON, which may be left out if `T` is an `Option`.
    pub fn takes<T: JsonSchema>(self) -> Self {
        self.edit(|entry, schemas| {
            let is_optional = T::schema_id().starts_with("Option<");
            entry["requestBody"] = json!({"required": !is_optional, "content": content::<T>(schemas)});
        })
    }

    /// A body that is a file.
    pub fn takes_bytes(self) -> Self {
        self.edit(|entry, _| entry["requestBody"] = json!({"required": true, "content": raw_content(BYTES)}))
    }

    /// A reply that is not JSON. A route may have several.
    pub fn gives_raw(self, content_type: &str) -> Self {
        self.edit(|entry, _| {
            entry["responses"]["200"]["content"][content_type] = raw_content(content_type)[content_type].take();
        })
    }

    /// The connection changes to another protocol.
    pub fn upgrades(self) -> Self {
        self.edit(|entry, _| {
            let error = entry["responses"]["default"].take();
            entry["responses"] = json!({"101": {"description": "Upgraded"}, "default": error});
        })
    }

    /// A reply of JSON.
    pub fn gives<T: JsonSchema>(self) -> Self {
        self.edit(|entry, schemas| entry["responses"]["200"]["content"] = content::<T>(schemas))
    }

    /// A reply with another content type, made of values of type `T`.
    pub fn gives_as<T: JsonSchema>(self, content_type: &str) -> Self {
        self.edit(|entry, schemas| {
            entry["responses"]["200"]["content"] = json!({content_type: {"schema": schemas.subschema_for::<T>()}});
        })
    }

    /// Each field of `T` is an optional query parameter.
    pub fn query<T: JsonSchema>(self) -> Self {
        self.edit(|entry, schemas| {
            let schema = T::json_schema(schemas);
            let fields = schema.get("properties").and_then(Value::as_object).into_iter().flatten();
            let parameter = |(name, schema)| json!({"name": name, "in": "query", "required": false, "schema": schema});
            if let Some(parameters) = entry["parameters"].as_array_mut() {
                parameters.extend(fields.map(parameter));
            }
        })
    }

    fn edit(mut self, change: impl FnOnce(&mut Value, &mut SchemaGenerator)) -> Self {
        if let Some((entry, schemas)) = &mut self.0 {
            change(entry, schemas);
        }
        self
    }
}

fn raw_content(content_type: &str) -> Value {
    let schema =
        if content_type == BYTES { json!({"type": "string", "format": "binary"}) } else { json!({"type": "string"}) };
    json!({content_type: {"schema": schema}})
}

fn content<T: JsonSchema>(schemas: &mut SchemaGenerator) -> Value {
    json!({"application/json": {"schema": schemas.subschema_for::<T>()}})
}
