// Tutorial 10: state and a branch. It finds the pitch
// of the last 512 samples, if they are loud enough.
import { te, tensorOf, topi } from 'topi-ts';

const [RATE, FRAME] = [8000, 512];
const chunk = te.placeholder([te.size('samples')], {
  name: 'chunk',
});
const heard = te.placeholder([FRAME], { name: 'heard' });
const sound = topi.concatenate([heard, chunk]);
const frame = te.compute(
  [FRAME],
  (i) => sound.at(i.add(chunk.shape[0])),
  { name: 'frame' },
);

function pitchOf(samples: te.Tensor): te.Tensor {
  const signal = topi.reshape(samples, {
    shape: [1, FRAME, 1],
  });
  const spectrum = topi.dft(signal, {
    axis: 1,
    onesided: true,
  });
  const power = topi.sum(topi.multiply(spectrum, spectrum), {
    axis: 2,
  });
  const strongest = topi.argmax(power, { axis: 1 });
  return topi.multiply(
    topi.cast(strongest, { dtype: 'float32' }),
    RATE / FRAME,
  );
}

const isLoud = topi.greater(
  topi.mean(topi.multiply(frame, frame)),
  0.01,
);
const silence = te.constant(tensorOf('float32', [1], [0]));
const pitch = te.branch(
  isLoud,
  () => pitchOf(frame),
  () => silence,
  { name: 'loud' },
);

export default {
  inputs: [chunk, heard],
  outputs: { pitch, frame },
};

// Each run's frame is what the next has heard.
export const options = { state: { heard: 'frame' } };

const tone = (i: number) =>
  Math.sin((2 * Math.PI * 750 * i) / RATE);
export const values = {
  chunk: tensorOf(
    'float32',
    [FRAME],
    Array.from({ length: FRAME }, (_, i) => tone(i)),
  ),
};
