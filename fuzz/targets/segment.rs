#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    capi_etcd::fuzzing::segment(input);
});
