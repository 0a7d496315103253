//! An export's frames, from whichever GPU it is on.

use std::sync::Arc;
use std::time::Duration;

use cuda_gl_interop::cudarc::driver::CudaStream;
use cuda_gl_interop::cudarc::driver::result::device;
use cuda_gl_interop::ipc::{Address, IpcFrame, IpcImport};
use cuda_gl_interop::{Uuid, cuda_context};

use crate::report::Result;

pub(crate) struct Source {
    import: IpcImport,
    stream: Arc<CudaStream>,
    address: Address,
    follows_exporter: bool,
}

impl Source {
    /// With no `device` it starts on the first GPU, and may move to the exporter's.
    pub(crate) fn open(address: Address, device: Option<usize>) -> Result<Self> {
        let cuda = cuda_context(device.unwrap_or(0))?;
        Ok(Self {
            import: IpcImport::new(&cuda, address.clone())?,
            stream: cuda.new_stream()?,
            address,
            follows_exporter: device.is_none(),
        })
    }

    pub(crate) fn address(&self) -> &Address {
        &self.address
    }

    /// The stream that its frames are for.
    pub(crate) fn stream(&self) -> &Arc<CudaStream> {
        &self.stream
    }

    pub(crate) fn recv(&mut self, timeout: Duration) -> cuda_gl_interop::Result<IpcFrame<'static>> {
        Ok(self.import.recv(&self.stream, timeout)?.keep())
    }

    /// Follows an exporter that has said that it is on the GPU with this UUID.
    pub(crate) fn move_to_gpu(&mut self, uuid: &str) -> Result {
        let device = find_device(uuid)?;
        if !self.follows_exporter {
            return Err(format!("the exporter is on device {device}. Leave out --device.").into());
        }
        *self = Self::open(self.address.clone(), Some(device))?;
        self.follows_exporter = true;
        Ok(())
    }
}

/// Asks without making a context, which would take memory on each GPU.
fn find_device(uuid: &str) -> Result<usize> {
    for ordinal in 0..device::get_count()? {
        let bytes = device::get_uuid(device::get(ordinal)?)?.bytes;
        if Uuid(bytemuck::cast(bytes)).to_string() == uuid {
            return Ok(ordinal as usize);
        }
    }
    Err(format!("the exporter is on {uuid}, which CUDA does not show. Check CUDA_VISIBLE_DEVICES.")
        .into())
}
