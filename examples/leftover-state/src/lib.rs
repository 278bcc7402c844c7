//! Encodes vectors as quantum amplitudes on a simulated device.

use std::sync::Mutex;
use std::time::Duration;

/// The device's staging buffer, which every upload in the process shares.
static STAGING: Mutex<[f64; 64]> = Mutex::new([0.0; 64]);

const KERNEL_LATENCY: Duration = Duration::from_millis(100);

/// Copies values to the device, and reads back `length` of them.
fn upload(values: &[f64], length: usize) -> Result<Vec<f64>, String> {
    let mut staging = STAGING.lock().unwrap();
    for (index, value) in values.iter().enumerate() {
        if !value.is_finite() {
            // The bug: this path does not clear what it has staged.
            return Err(format!("value {index} is not finite"));
        }
        staging[index] = *value;
    }
    let uploaded = staging[..length].to_vec();
    staging[..values.len()].fill(0.0);
    Ok(uploaded)
}

/// Scales values to a norm of one.
pub fn normalize(values: &[f64]) -> Vec<f64> {
    let norm = values.iter().map(|value| value * value).sum::<f64>().sqrt();
    values.iter().map(|value| value / norm).collect()
}

/// Returns the state of `qubits` qubits whose first amplitudes are the values.
pub fn encode(values: &[f64], qubits: u32) -> Result<Vec<f64>, String> {
    std::thread::sleep(KERNEL_LATENCY);
    upload(&normalize(values), 1 << qubits)
}

#[cfg(test)]
mod tests;
