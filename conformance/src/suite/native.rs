//! A communicator of wccl's Rust API.

use super::endpoint::{Call, Endpoint, Refusal};
use super::step::Seat;
use super::text;
use wccl::{
    Buffer, Communicator, Config, DataType, Device, ErrorKind, Group, Operation, Operator, Parts,
    Registration, Role, Stream, UniqueId,
};
use wccl_nccl_loader::Scalar;

pub struct NativeEndpoint {
    communicator: Communicator,
    regions: Vec<(Registration, Buffer<u8>)>,
}

impl NativeEndpoint {
    pub fn unique_id() -> Result<[u8; 128], String> {
        UniqueId::new().map(|id| id.to_bytes()).map_err(text)
    }

    pub fn join(id: [u8; 128], seat: Seat, device: &Device) -> Result<Self, String> {
        let id = UniqueId::from_bytes(&id).map_err(text)?;
        let joined = Communicator::join(&id, seat.rank, seat.size, device, &Config::default());
        Ok(Self { communicator: joined.map_err(text)?, regions: Vec::new() })
    }
}

fn translate(call: &Call) -> wccl::Call<'_> {
    const CHECKED: &str = "the matrix gives the Rust API no unknown codes";
    let arguments = call.arguments;
    let data_type = DataType::from_code(arguments.data_type as u32).expect(CHECKED);
    let [sent, from, received, to] = &call.parts;
    let mut plain = wccl::Call::new(arguments.operation, data_type, arguments.count)
        .operator(Operator::from_code(arguments.operator as u32).expect(CHECKED))
        .input(arguments.send)
        .output(arguments.recv)
        .bias(arguments.bias)
        .root(arguments.root as usize)
        .parts(Parts::new(sent, from), Parts::new(received, to));
    if let Some((choices, width, [weight, scales])) = call.norm {
        let only = |wanted: bool, buffer| if wanted { buffer } else { std::ptr::null_mut() };
        plain = plain
            .norm(weight, width, choices.epsilon, choices.weight_offset)
            .residual(only(choices.has_residual, arguments.bias))
            .scales(only(choices.quantises, scales).cast());
    }
    if let Some((choices, width, places)) = call.routing {
        plain = plain.routing(choices.experts, width, choices.scales);
        let roles = Role::ALL[Role::Ids as usize..].iter();
        plain = roles.fold(plain, |plain, &role| plain.buffer_at(role, places[role as usize]));
    }
    match call.scalar {
        None => plain,
        Some(Scalar::Bits(bits)) => plain.scalar(bits),
        Some(Scalar::InMemory(address)) => plain.scalar_at(address),
    }
}

impl Endpoint for NativeEndpoint {
    fn seat(&self) -> Result<Seat, String> {
        Ok(Seat { rank: self.communicator.rank(), size: self.communicator.size() })
    }

    fn supports(&self, _: Operation) -> bool {
        true
    }

    unsafe fn issue(&self, calls: &[Call], stream: &Stream) -> Result<(), Refusal> {
        let (communicator, mut group) = (&self.communicator, Group::new());
        // SAFETY: the caller's promise.
        let issued = unsafe {
            match calls {
                [call] => communicator.on(stream).call(&translate(call)),
                _ => calls
                    .iter()
                    .try_for_each(|call| group.on(communicator, stream).call(&translate(call)))
                    .and_then(|()| group.run()),
            }
        };
        issued.map_err(|error| Refusal {
            invalid_argument: error.kind() == ErrorKind::InvalidArgument,
            message: text(error),
        })
    }

    fn status(&self) -> Result<(), String> {
        self.communicator.status().map_err(text)
    }

    fn split(&self, color: usize, key: i32) -> Result<Box<dyn Endpoint>, String> {
        let half = self.communicator.split(Some(color as u32), key, &Config::default());
        let communicator = half.map_err(text)?.ok_or("a rank with a color got no communicator")?;
        Ok(Box::new(Self { communicator, regions: Vec::new() }))
    }

    fn registered(&mut self, bytes: usize, _: bool) -> Result<*mut u8, String> {
        let buffer = Buffer::<u8>::shareable(self.communicator.device(), bytes).map_err(text)?;
        let address = buffer.as_ptr();
        // SAFETY: the buffer is dropped after its registration.
        let registration = unsafe { self.communicator.register_raw(address.cast(), bytes) };
        self.regions.push((registration.map_err(text)?, buffer));
        Ok(address)
    }

    fn close(self: Box<Self>) -> Result<(), String> {
        drop(self.regions);
        self.communicator.close().map_err(text)
    }
}
