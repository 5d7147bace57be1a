import { build, readGraph } from '../../portable.ts';
import type { Tensors } from '../../runtime/model.ts';
import { randomInputs } from '../../tune/random-inputs.ts';
import { KERNELS } from '../wasm/kernels.ts';
import { OnnxWriter } from '../wasm/onnx-writer.ts';
import { type Runner, race } from '../wasm/race.ts';
import { JAX_PROGRAMS, jaxJs, onnxRuntime } from './peers.ts';

// `?only=PATTERN` chooses kernels by name, and `?laps=N` sets how many turns each runtime gets.
const query = new URLSearchParams(location.search);
const [only, laps] = [query.get('only') ?? '', Math.max(1, Number(query.get('laps')) || 7)];

const element = <T extends HTMLElement>(selector: string): T => document.querySelector(selector) as T;
const [button, picker, status] = [
  element<HTMLButtonElement>('#kernels'),
  element<HTMLInputElement>('#model'),
  element('#status'),
];

type Entrant = (inputs: Tensors) => Promise<Runner>;

/** Adds a row. Each peer races us alone, so that one which fails or disagrees spoils only its own cell. */
async function addRow(name: string, bytes: Uint8Array, given?: Tensors, jax?: Entrant): Promise<void> {
  status.textContent = `Racing ${name}…`;
  const row = element<HTMLTableSectionElement>('tbody').insertRow();
  row.append(Object.assign(document.createElement('th'), { textContent: name }));
  const [own, ...cells] = [row.insertCell(), row.insertCell(), row.insertCell()];
  const failing = (cell: HTMLElement) => (error: Error) => {
    cell.textContent = `Failed: ${error.message ?? error}`;
  };
  const measure = async (): Promise<void> => {
    const artifact = await build(await readGraph(bytes), { target: 'webgpu' });
    const { manifest } = artifact;
    const inputs = given ?? randomInputs(manifest, new Map(manifest.symbols.map((symbol) => [symbol, 1])));
    const model = await artifact.load();
    const ours = { run: () => model.run(inputs), outputs: () => model.run(inputs), dispose: () => model.dispose() };
    const against = async (entrant: Entrant, cell: HTMLElement): Promise<void> => {
      const peer = await entrant(inputs);
      const runners = new Map(Object.entries({ 'topi-ts': ours, 'the peer': peer }));
      const [first, second] = (await race(runners, laps, 1).finally(() => peer.dispose())).values();
      own.textContent = `${first.ms.toFixed(2)} ms`;
      cell.textContent = `${second.ms.toFixed(2)} ms (${second.ratio.toFixed(2)})`;
    };
    for (const [i, entrant] of [(feeds: Tensors) => onnxRuntime(bytes, feeds), jax].entries())
      if (entrant) await against(entrant, cells[i]).catch(failing(cells[i]));
    await ours.dispose();
  };
  await measure().catch(failing(own));
}

async function raceKernels(): Promise<void> {
  for (const { name, onnx } of KERNELS.filter((kernel) => new RegExp(only).test(kernel.name))) {
    const writer = new OnnxWriter();
    const [outputs, program] = [onnx(writer), JAX_PROGRAMS[name]];
    await addRow(
      name,
      writer.bytes(outputs),
      writer.inputs,
      program && ((inputs) => jaxJs(program, inputs, writer.weights, outputs[0])),
    );
  }
}

async function raceModel(): Promise<void> {
  const [file] = picker.files ?? [];
  if (file) await addRow(file.name, new Uint8Array(await file.arrayBuffer()));
}

const exclusively = (action: () => Promise<void>) => async (): Promise<void> => {
  button.disabled = picker.disabled = true;
  status.textContent = await action().then(() => 'Done.', String);
  button.disabled = picker.disabled = false;
};

const adapter = await navigator.gpu?.requestAdapter({ powerPreference: 'high-performance' });
if (adapter) {
  const { vendor, architecture, description, isFallbackAdapter } = adapter.info;
  const warning = isFallbackAdapter ? ' It is a driver in software, whose times say nothing about a GPU.' : '';
  element('#adapter').textContent = `Adapter: ${[vendor, architecture, description].join(' ').trim()}.${warning}`;
  button.onclick = exclusively(raceKernels);
  picker.onchange = exclusively(raceModel);
  button.disabled = picker.disabled = false;
} else status.textContent = 'This browser has no WebGPU adapter. The page must come from https or localhost.';
