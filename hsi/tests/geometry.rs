//! Geometries: their text, what fits them, and the assembly that follows them.

use firstlight_hsi::assembler::{assemble, assemble_for};
use firstlight_hsi::geometry::{Geometry, Misfit, PARAMETERS};
use firstlight_hsi::instruction::Encoded;
use proptest::prelude::*;

fn any_geometry() -> impl Strategy<Value = Geometry> {
    let powers = PARAMETERS.each_ref().map(|it| it.min.ilog2()..=it.max.ilog2());
    powers.prop_map(|powers| Geometry::new(powers.map(|power| 1 << power)).unwrap())
}

fn program(source: &str) -> Vec<Encoded> {
    assemble(source).map(Result::unwrap).collect()
}

#[test]
fn a_geometry_is_a_name_with_changes() {
    let values =
        |text: &str| text.parse::<Geometry>().map(Geometry::values).map_err(|why| why.to_string());
    assert_eq!(values("default"), Ok([16, 2, 16, 2_097_152, 65_536]));
    assert_eq!(values("small"), Ok([8, 1, 16, 131_072, 65_536]));
    assert_eq!(values("small,sram=1M,iccm=8192"), Ok([8, 1, 16, 1_048_576, 8192]));
    assert_eq!(values("banks=4"), Ok([16, 2, 4, 2_097_152, 65_536]));
    for (text, says) in [
        ("", "expected default or small"),
        ("tile=8,small", "expected default or small"),
        ("sram=4096M", "expected default or small"),
        ("tile=8,tile=8", "tile is given twice"),
        ("tile=12", "tile must be a power of two from 4 to 32, not 12"),
        ("sram=64K", "sram must be a power of two from 128K to 8M, not 64K"),
        ("tiles=0", "tiles must be a power of two from 1 to 4, not 0"),
    ] {
        assert!(values(text).unwrap_err().starts_with(says), "{text}");
    }
}

#[test]
fn a_job_fits_up_to_the_last_byte_and_the_last_instruction() {
    let check = |source: &str| Geometry::SMALL.check_job(&program(source));
    let (first, has) = ("load region=0 sram=0x1fffe bytes=2\n", 0x2_0000);
    assert_eq!(check(&first.repeat(1024)), Ok(()));
    assert_eq!(check(&first.repeat(1025)), Err(Misfit::Iccm { instructions: 1025, holds: 1024 }));
    assert_eq!(
        check(&format!("{first}lookup from=0 to=0 table=0x1ff01 count=1")),
        Err(Misfit::Sram { index: 1, mnemonic: "lookup", needs: 0x2_0001, has })
    );
    // Buffer 0 of the first extension has 2 bytes at 0x1ffff.
    let mut call = [0; 64];
    (call[0], call[10], call[11], call[12], call[13]) = (0x80, 0xff, 0xff, 1, 2);
    assert_eq!(
        Geometry::SMALL.check_job(&[call]),
        Err(Misfit::Sram { index: 0, mnemonic: "extension", needs: 0x2_0001, has })
    );
}

#[test]
fn assembly_has_the_geometry_as_constants_and_computes_with_them() {
    let source = ".equ AT 2*BANK+0x10\nload region=0 sram=AT bytes=TILE*TILE+1 offset=SRAM";
    let small = assemble_for(source, &[], Geometry::SMALL).map(Result::unwrap);
    assert!(small.eq(program("load region=0 sram=16400 bytes=65 offset=131072")));
    assert_eq!(program(source), program("load region=0 sram=262160 bytes=257 offset=2097152"));
    let own = ".equ BANK 5\n.equ A+B 7\nload region=0 sram=BANK bytes=A+B";
    assert_eq!(program(own), program("load region=0 sram=5 bytes=7"));
    for bad in ["1+", "*2", "BANK*X", "0xffffffff*0xffffffff"] {
        assert!(assemble(&format!(".equ A {bad}")).next().unwrap().is_err(), "{bad}");
    }
}

proptest! {
    #[test]
    fn a_geometry_survives_its_text(geometry in any_geometry()) {
        prop_assert_eq!(geometry.to_string().parse(), Ok(geometry));
    }

    #[test]
    fn any_text_is_a_geometry_or_an_error(text in "(small|tile|sram|=|,|K|M|é|8|256|9{1,12}){0,8}") {
        if let Ok(geometry) = text.parse::<Geometry>() {
            prop_assert_eq!(Geometry::new(geometry.values()), Ok(geometry));
        }
    }

    #[test]
    fn one_wrong_bit_never_makes_another_geometry(geometry in any_geometry(), which in 0..5_usize, bit in 0..32_u32) {
        let mut values = geometry.values();
        values[which] ^= 1_u32 << bit;
        prop_assert_eq!(Geometry::new(values).unwrap_err().parameter, &PARAMETERS[which]);
    }

    #[test]
    fn the_firmwares_programs_keep_the_rules_on_any_geometry(geometry in any_geometry()) {
        for file in std::fs::read_dir("../firmware/programs").unwrap() {
            let source = std::fs::read_to_string(file.unwrap().path()).unwrap();
            prop_assert_eq!(assemble_for(&source, &[], geometry).find_map(Result::err), None);
        }
    }
}
