//! One thread drives four ranks, spread over the machine's GPUs or else on the CPU.

use wccl::{Backend, Buffer, Communicator, Config, Device, Group, Operator, Result, Stream};

const RANKS: usize = 4;

fn main() -> Result<()> {
    let config = Config::default().resolved()?;
    let backend = config.backend.map_or_else(Backend::detect, Ok)?;
    let count = Device::count(backend)?.max(1);
    let (mut devices, mut streams, mut buffers) = (Vec::new(), Vec::new(), Vec::new());
    for rank in 0..RANKS {
        let device = Device::open(backend, rank % count)?;
        let mine = rank as f32 + 1.0;
        buffers.push(Buffer::from_slice(&device, &[mine, 10.0 * mine, 100.0 * mine])?);
        streams.push(Stream::new(&device)?);
        devices.push(device);
    }
    let ranks = Communicator::local(&devices, &config)?;

    let mut group = Group::new();
    for ((rank, stream), buffer) in ranks.iter().zip(&streams).zip(&mut buffers) {
        group.on(rank, stream).all_reduce(buffer, Operator::Sum)?;
    }
    group.run()?;

    for (rank, buffer) in ranks.iter().zip(&buffers) {
        rank.synchronize()?;
        println!("{rank:?}: {:?}", buffer.to_vec()?);
    }
    Ok(())
}
