//! Mistakes that must not compile. After a change, `TRYBUILD=overwrite` renews the `.stderr` files:
//! check that every function still has its error.

#[test]
fn mistakes_do_not_compile() {
    trybuild::TestCases::new().compile_fail("tests/compile_fail/*.rs");
}
