fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=mesos");
    let descriptors = protox::compile(["scheduler.proto", "executor.proto"], ["mesos"])?;
    prost_build::Config::new().compile_fds(descriptors)?;
    Ok(())
}
