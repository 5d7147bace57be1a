import { TopiError } from '../../support/errors.ts';
import { BINDING_BYTES } from '../manifest.ts';
import { roundUp } from './commands.ts';

/** Memory that can grow, and so be replaced. Only a weight that is past one binding has several buffers. */
export interface Block {
  buffers: readonly GPUBuffer[];
}

/** The first `bytes` of a block, or one piece of them, as a binding. */
export function bindingOf(device: GPUDevice, { buffers }: Block, bytes: number, piece?: number): GPUBufferBinding {
  if (piece !== undefined && buffers.length > 1) return { buffer: buffers[piece] };
  const [buffer] = buffers;
  const offset = (piece ?? 0) * BINDING_BYTES;
  if (piece !== undefined) return { buffer, offset, size: Math.min(buffer.size - offset, BINDING_BYTES) };
  const most = Math.floor(device.limits.maxStorageBufferBindingSize / 16) * 16;
  if (roundUp(bytes, 16) > most || bytes > buffer.size) {
    const limit =
      buffers.length > 1
        ? `a weight's piece has ${BINDING_BYTES}`
        : `this WebGPU device's maxStorageBufferBindingSize is ${most}`;
    throw new TopiError('limit', `a kernel needs ${bytes} bytes in one binding, and ${limit}`);
  }
  return { buffer, offset, size: Math.min(buffer.size, most) };
}
