import type { Converter } from '../../node.ts';
import { LOW_BIT } from './low-bit.ts';

/** The domain of ONNX Runtime's own operators, which its optimiser, its quantiser and onnxruntime-genai write. */
export const MICROSOFT_DOMAIN = 'com.microsoft';

export const MICROSOFT_CONVERTERS: ReadonlyMap<string, Converter> = new Map([LOW_BIT].flatMap(Object.entries));
