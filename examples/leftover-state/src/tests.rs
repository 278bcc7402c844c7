use super::*;

fn assert_unit_norm(state: &[f64]) {
    let norm: f64 = state.iter().map(|value| value * value).sum();
    assert!((norm - 1.0).abs() < 1e-9, "the state's norm is {norm}");
}

#[test]
fn aborted_upload_is_reported() {
    assert!(upload(&[0.5, 0.5, 0.5, 0.5, f64::NAN], 8).is_err());
}

#[test]
fn zero_padding_keeps_the_norm() {
    assert_unit_norm(&encode(&[3.0, 4.0], 2).unwrap());
}

macro_rules! normalizes {
    ($($name:ident: $length:expr,)*) => {$(
        #[test]
        fn $name() {
            let values: Vec<f64> = (1..=$length).map(f64::from).collect();
            assert_unit_norm(&normalize(&values));
        }
    )*};
}

normalizes! {
    normalizes_01: 1, normalizes_02: 2, normalizes_03: 3, normalizes_04: 4,
    normalizes_05: 5, normalizes_06: 6, normalizes_07: 7, normalizes_08: 8,
    normalizes_09: 9, normalizes_10: 10, normalizes_11: 11, normalizes_12: 12,
    normalizes_13: 13, normalizes_14: 14, normalizes_15: 15, normalizes_16: 16,
    normalizes_17: 17, normalizes_18: 18, normalizes_19: 19, normalizes_20: 20,
    normalizes_21: 21, normalizes_22: 22, normalizes_23: 23, normalizes_24: 24,
    normalizes_25: 25, normalizes_26: 26, normalizes_27: 27, normalizes_28: 28,
    normalizes_29: 29, normalizes_30: 30, normalizes_31: 31, normalizes_32: 32,
    normalizes_33: 33, normalizes_34: 34, normalizes_35: 35, normalizes_36: 36,
    normalizes_37: 37, normalizes_38: 38, normalizes_39: 39, normalizes_40: 40,
    normalizes_41: 41, normalizes_42: 42, normalizes_43: 43, normalizes_44: 44,
    normalizes_45: 45, normalizes_46: 46, normalizes_47: 47, normalizes_48: 48,
    normalizes_49: 49, normalizes_50: 50, normalizes_51: 51, normalizes_52: 52,
    normalizes_53: 53, normalizes_54: 54, normalizes_55: 55, normalizes_56: 56,
    normalizes_57: 57, normalizes_58: 58, normalizes_59: 59, normalizes_60: 60,
    normalizes_61: 61, normalizes_62: 62,
}
