import type { Converter } from '../../node.ts';
import { ATTENTION } from './attention.ts';
import { FUSED } from './fused.ts';
import { LOW_BIT } from './low-bit.ts';
import { NORMALIZATION, simplifiedLayerNorm } from './normalization.ts';
import { QLINEAR } from './qlinear.ts';
import { QUANTIZED_PRODUCTS } from './quantized-products.ts';

/** The domain of ONNX Runtime's own operators, which its optimiser, its quantiser and onnxruntime-genai write. */
export const MICROSOFT_DOMAIN = 'com.microsoft';

export const MICROSOFT_CONVERTERS: ReadonlyMap<string, Converter> = new Map(
  [ATTENTION, FUSED, LOW_BIT, NORMALIZATION, QLINEAR, QUANTIZED_PRODUCTS].flatMap(Object.entries),
);

/** Those that it writes in the default domain, although ONNX does not have them. */
export const UNOFFICIAL_CONVERTERS: ReadonlyMap<string, Converter> = new Map([
  ['SimplifiedLayerNormalization', simplifiedLayerNorm],
]);
