//! Fits a line with floDl's trainer. Usage: train [EPOCHS]

use std::sync::Arc;

use flodl::autograd::Variable;
use flodl::data::BatchDataSet;
use flodl::distributed::ElCheConfig;
use flodl::nn::Module;
use flodl::tensor::{Device, Result, Tensor};
use flodl::{Linear, SGD, Trainer, mse_loss};

const SAMPLES: usize = 1024;

/// Points of y = 3x + 1.
pub struct Line;

impl BatchDataSet for Line {
    fn len(&self) -> usize {
        SAMPLES
    }

    fn get_batch(&self, indices: &[usize]) -> Result<Vec<Tensor>> {
        let xs: Vec<f32> = indices.iter().map(|&i| i as f32 / SAMPLES as f32 - 0.5).collect();
        let ys: Vec<f32> = xs.iter().map(|x| 3.0 * x + 1.0).collect();
        [xs, ys].iter().map(|column| Tensor::from_f32(column, &[column.len() as i64, 1], Device::CPU)).collect()
    }
}

pub fn loss(model: &impl Module, batch: &[Tensor]) -> Result<Variable> {
    let [x, y] = [0, 1].map(|column| Variable::new(batch[column].clone(), false));
    mse_loss(&model.forward(&x)?, &y)
}

fn main() -> Result<()> {
    let epochs = std::env::args().nth(1).map_or(5, |word| word.parse().expect("a number of epochs"));
    Trainer::builder(|device| Linear::on_device(1, 1, device), |weights| SGD::new(weights, 0.3, 0.0), loss)
        .dataset(Arc::new(Line))
        .batch_size(16)
        .num_epochs(epochs)
        .elche(ElCheConfig::cpu_sync())
        .metrics_fn(|metrics| {
            let ranks = metrics.per_rank.len();
            println!("epoch {} of {ranks} ranks: loss {:.6}", metrics.epoch, metrics.avg_loss);
            Ok(())
        })
        .run()?
        .join()?;
    Ok(())
}
