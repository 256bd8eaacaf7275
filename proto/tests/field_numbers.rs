//! Compares our `.proto` subset with the descriptors that are compiled into the installed Mesos.

#![allow(clippy::restriction, reason = "a test fails by panicking")]

use std::collections::BTreeMap;

use prost::Message;
use prost_types::{DescriptorProto, EnumDescriptorProto, FileDescriptorProto};

/// Each field's and enum value's full name, with all that matters to the wire.
type Facts = BTreeMap<String, String>;

fn gather(scope: &str, messages: &[DescriptorProto], enums: &[EnumDescriptorProto], facts: &mut Facts) {
    for (name, value) in enums.iter().flat_map(|e| e.value.iter().map(|value| (e.name(), value))) {
        facts.insert(format!("{scope}.{name}.{}", value.name()), value.number().to_string());
    }
    for message in messages {
        let scope = format!("{scope}.{}", message.name());
        for field in &message.field {
            let wire = (field.number(), field.label(), field.r#type(), field.type_name());
            facts.insert(format!("{scope}.{}", field.name()), format!("{wire:?}"));
        }
        gather(&scope, &message.nested_type, &message.enum_type, facts);
    }
}

fn facts(files: &[FileDescriptorProto]) -> Facts {
    let mut facts = Facts::new();
    files.iter().for_each(|file| gather(file.package(), &file.message_type, &file.enum_type, &mut facts));
    facts
}

/// A descriptor begins with its file's name, and Mesos's end with the Java class option "Protos".
fn embedded(library: &[u8], name: &str) -> FileDescriptorProto {
    let head = [&[b'\n', name.len() as u8], name.as_bytes(), b"\x12"].concat();
    let tail = b"B\x06Protos";
    let rest = &library[memchr::memmem::find(library, &head).expect(name)..];
    FileDescriptorProto::decode(&rest[..memchr::memmem::find(rest, tail).unwrap() + tail.len()]).unwrap()
}

#[test]
fn every_field_and_enum_value_is_as_mesos_has_it() {
    let path = std::env::var_os("PATH").unwrap();
    let bin = std::env::split_paths(&path).find(|folder| folder.join("mesos-master").exists());
    let library = std::fs::read(bin.expect("Mesos is not on PATH: use tools/test").join("../lib/libmesos.so")).unwrap();
    let names = ["mesos/v1/mesos.proto", "mesos/v1/scheduler/scheduler.proto", "mesos/v1/executor/executor.proto"];
    let theirs = facts(&names.map(|name| embedded(&library, name)));
    let ours = facts(&protox::compile(["scheduler.proto", "executor.proto"], ["mesos"]).unwrap().file);

    assert!(ours.len() > 150, "only {} of our fields were read", ours.len());
    for (name, wire) in &ours {
        assert_eq!(Some(wire), theirs.get(name), "{name}");
    }
}
