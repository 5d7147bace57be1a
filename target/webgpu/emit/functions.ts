// The functions that generated code calls where WGSL has no operator, or one that means something else. A module gets only
// those that it uses. A 64-bit integer is a `vec2u`, low word first. A 16-bit float is held as the `f32` of the same value.
// Between `// #if` and `// #else` stands what the runtime keeps if the device has that feature.

const fn = (signature: string, body: string, comment?: string): readonly [string, string] => [
  signature.slice(0, signature.indexOf('(')),
  `${comment ? `// ${comment}\n` : ''}fn ${signature} {${body.includes('\n') ? `\n  ${body}\n` : ` ${body} `}}`,
];

const onFloats = (name: string, result: string, body: string): readonly [string, string] =>
  fn(`${name}_float32(a: f32, b: f32) -> ${result}`, body);

/** Not a function, since some drivers take time out of proportion to the calls that they inline. */
const ARE_NUMBERS = '(max(bitcast<u32>(a) << 1u, bitcast<u32>(b) << 1u) <= 0xff000000u)';

const FLOATS = [
  fn(
    'opaque(bits: u32) -> f32',
    'return bitcast<f32>(bits ^ args.zero);',
    'A float that the driver cannot see through. It assumes that there is no NaN, infinity or -0.',
  ),
  fn(
    'rounded(x: f32) -> f32',
    'return bitcast<f32>(bitcast<u32>(x) ^ args.zero);',
    'Keeps the driver from fusing or reordering arithmetic.',
  ),
  fn('size_bits(x: f32) -> u32', 'return bitcast<u32>(x) & 0x7fffffffu;'),
  fn('is_nan(x: f32) -> bool', 'return (bitcast<u32>(x) & 0x7fffffffu) > 0x7f800000u;'),
  onFloats('lt', 'bool', `return (a < b) & ${ARE_NUMBERS};`),
  onFloats('le', 'bool', `return (a <= b) & ${ARE_NUMBERS};`),
  onFloats('eq', 'bool', `return (a == b) & ${ARE_NUMBERS};`),
  onFloats('ne', 'bool', `return !((a == b) & ${ARE_NUMBERS});`),
  ...['min', 'max'].map((op) =>
    onFloats(op, 'f32', `return select(bitcast<f32>(0x7fc00000u ^ args.zero), ${op}(a, b), ${ARE_NUMBERS});`),
  ),
  fn(
    'exp_float32(x: f32) -> f32',
    `let inside = clamp(x, -88.0f, 89.0f);
  let n = floor(inside * 1.44269504f);
  let rest = rounded(inside - n * 0.693145752f) - n * 1.42860677e-6f;
  return select(exp2(rest * 1.44269504f) * opaque(u32(i32(n) + 127) << 23u), x, is_nan(x));`,
    "WGSL's own loses accuracy as x grows, and has no limits. Cody-Waite reduction leaves it a small part.",
  ),
  fn(
    'truncMod_float32(a: f32, b: f32) -> f32',
    `let x = size_bits(a);
  let y = size_bits(b);
  if (x >= 0x7f800000u || y > 0x7f800000u || y == 0u) { return opaque(0x7fc00000u); }
  if (x < y) { return a; }
  let exponents = max(vec2u(x, y) >> vec2u(23u), vec2u(1u));
  let mantissas = vec2u(x, y) - ((exponents - 1u) << vec2u(23u));
  var rest = mantissas.x % mantissas.y;
  for (var left = i32(exponents.x - exponents.y); left > 0; left -= 8) { rest = (rest << u32(min(left, 8))) % mantissas.y; }
  let size = rounded(f32(rest) * 0x1p-23f) * bitcast<f32>(exponents.y << 23u);
  return bitcast<f32>(bitcast<u32>(size) | (bitcast<u32>(a) & 0x80000000u));`,
    'The exact remainder, by long division of the mantissas.',
  ),
  fn(
    'sine_and_cosine(x: f32) -> vec2f',
    `var digits = array(0u, 0x28be60dbu, 0x9391054au, 0x7f09d5f4u, 0x7d4d3770u, 0x36d8a566u, 0x4f10e410u, 0x7f9458eau);
  let bits = size_bits(x);
  let first = max(bits >> 23u, 118u) - 118u;
  let word = first / 32u;
  let high = shiftLeft_uint64(vec2u(digits[word + 1u], digits[word]), vec2u(first % 32u, 0u)).y;
  let low = shiftLeft_uint64(vec2u(digits[word + 2u], digits[word + 1u]), vec2u(first % 32u, 0u)).y;
  let turns = mul_uint64(vec2u((bits & 0x7fffffu) | 0x800000u, 0u), vec2u(low, high));
  let isSmall = bits < 0x3f490000u;
  let quarter = select((turns.y + 0x20000000u) >> 30u, 0u, isSmall);
  let r = select(int64_to_float(vec2u(turns.x, turns.y - (quarter << 30u)), 31u) * 3.40612158e-19f, abs(x), isSmall);
  let s = r * r;
  let sine = r + r * s * (-0.166666667f + s * (8.33333333e-3f + s * (-1.98412698e-4f + s * 2.75573192e-6f)));
  let cosine = 1.0f + s * (-0.5f + s * (4.16666667e-2f + s * (-1.38888889e-3f + s * (2.48015873e-5f - s * 2.75573192e-7f))));
  let pair = bitcast<vec2u>(select(vec2f(sine, cosine), vec2f(cosine, sine), (quarter & 1u) == 1u));
  let signs = vec2u((quarter << 30u) ^ bitcast<u32>(x), (quarter + 1u) << 30u) & vec2u(0x80000000u);
  return select(bitcast<vec2f>(pair ^ signs), vec2f(opaque(0x7fc00000u)), bits >= 0x7f800000u);`,
    "Payne-Hanek reduction with the digits of 1 / 2 pi, then Taylor series. WGSL's own may be wrong in the fourth place.",
  ),
  fn('sin_float32(x: f32) -> f32', 'return sine_and_cosine(x).x;'),
  fn('cos_float32(x: f32) -> f32', 'return sine_and_cosine(x).y;'),
  fn('tan_float32(x: f32) -> f32', 'let pair = sine_and_cosine(x); return pair.x / pair.y;'),
];

const HALVES = [
  fn(
    'from_float16(bits: u32) -> f32',
    `// #if shader-f16
  return rounded(f32(bitcast<vec2<f16>>(bits).x));
  // #else
  let size = bits & 0x7fffu;
  let normal = (size << 13u) + select(0x38000000u, 0x70000000u, size >= 0x7c00u);
  return bitcast<f32>(select(normal, bitcast<u32>(f32(size) * 0x1p-24f), size < 0x400u) | ((bits & 0x8000u) << 16u));
  // #end`,
  ),
  fn(
    'to_float16(x: f32) -> u32',
    `let size = size_bits(x);
  let normal = min((size - 0x37fff001u + ((size >> 13u) & 1u)) >> 13u, 0x7c00u);
  let number = select(normal, u32(round(abs(x) * 0x1p24f)), size < 0x38800000u);
  let payload = (size >> 13u) & 0x3ffu;
  return select(number, 0x7c00u | select(payload, 0x200u, payload == 0u), is_nan(x)) | ((bitcast<u32>(x) >> 16u) & 0x8000u);`,
    "To nearest, ties to even. WGSL's own conversion may round either way.",
  ),
  fn('from_bfloat16(bits: u32) -> f32', 'return bitcast<f32>(bits << 16u);'),
  fn(
    'to_bfloat16(x: f32) -> u32',
    `let bits = bitcast<u32>(x);
  let nan = (bits >> 16u) | select(0u, 0x40u, (bits & 0x7f0000u) == 0u);
  return select((bits + 0x7fffu + ((bits >> 16u) & 1u)) >> 16u, nan, is_nan(x));`,
  ),
];

const WORDS = (['int32', 'uint32'] as const).flatMap((dtype) => {
  const type = `${dtype[0]}32`;
  const binary = (op: string, body: string): readonly [string, string] =>
    fn(`${op}_${dtype}(a: ${type}, b: ${type}) -> ${type}`, body);
  return [
    binary('truncDiv', 'return select(a / b, 0, b == 0);'),
    binary('shiftLeft', 'return select(a << u32(b), 0, u32(b) >= 32u);'),
    binary('shiftRight', 'return select(a >> u32(b), (a >> 31u) >> 1u, u32(b) >= 32u);'),
  ];
});

const onPairs = (name: string, body: string, result = 'vec2u'): readonly [string, string] =>
  fn(`${name}(a: vec2u, b: vec2u) -> ${result}`, body);

const PAIRS = [
  onPairs('add_uint64', 'let low = a.x + b.x; return vec2u(low, a.y + b.y + u32(low < a.x));'),
  onPairs('sub_uint64', 'return vec2u(a.x - b.x, a.y - b.y - u32(a.x < b.x));'),
  onPairs(
    'mul_uint64',
    `let middle = (a.x >> 16u) * (b.x & 0xffffu) + (((a.x & 0xffffu) * (b.x & 0xffffu)) >> 16u);
  let other = (a.x & 0xffffu) * (b.x >> 16u) + (middle & 0xffffu);
  let carried = (a.x >> 16u) * (b.x >> 16u) + (middle >> 16u) + (other >> 16u);
  return vec2u(a.x * b.x, carried + a.x * b.y + a.y * b.x);`,
  ),
  onPairs('lt_uint64', 'return select((a.y < b.y), (a.x < b.x), a.y == b.y);', 'bool'),
  onPairs('lt_int64', 'return select((i32(a.y) < i32(b.y)), (a.x < b.x), a.y == b.y);', 'bool'),
  onPairs('eq_uint64', 'return all(a == b);', 'bool'),
  onPairs(
    'shiftLeft_uint64',
    `let by = b.x % 32u;
  let near = vec2u(a.x << by, (a.y << by) | ((a.x >> 1u) >> (31u - by)));
  return select(select(near, vec2u(0u, near.x), b.x >= 32u), vec2u(), (b.x >= 64u) | (b.y != 0u));`,
  ),
  onPairs(
    'shiftRight_uint64',
    `let by = b.x % 32u;
  let near = vec2u((a.x >> by) | ((a.y << 1u) << (31u - by)), a.y >> by);
  return select(select(near, vec2u(near.y, 0u), b.x >= 32u), vec2u(), (b.x >= 64u) | (b.y != 0u));`,
  ),
  onPairs(
    'truncDiv_uint64',
    `if (all(b == vec2u())) { return b; }
  if ((a.y | b.y) == 0u) { return vec2u(a.x / b.x, 0u); }
  var quotient = a;
  var rest = vec2u();
  for (var bit = args.zero; bit < 64u; bit++) {
    let overflows = rest.y >= 0x80000000u;
    rest = add_uint64(rest, rest) | vec2u(quotient.y >> 31u, 0u);
    let fits = overflows | !lt_uint64(rest, b);
    rest = select(rest, sub_uint64(rest, b), fits);
    quotient = add_uint64(quotient, quotient) | vec2u(u32(fits), 0u);
  }
  return quotient;`,
  ),
  onPairs(
    'pow_uint64',
    `var product = vec2u(1u, 0u);
  var square = a;
  for (var rest = b; any(rest != vec2u()); rest = shiftRight_uint64(rest, vec2u(1u, 0u))) {
    product = select(product, mul_uint64(product, square), (rest.x & 1u) == 1u);
    square = mul_uint64(square, square);
  }
  return product;`,
  ),
  fn('popcount_uint64(a: vec2u) -> vec2u', 'return vec2u(countOneBits(a.x) + countOneBits(a.y), 0u);'),
];

const CASTS = [
  fn('sign_extended(a: i32) -> vec2u', 'return vec2u(u32(a), u32(a >> 31u));'),
  fn('negated_if(a: vec2u, negates: bool) -> vec2u', 'return select(a, sub_uint64(vec2u(), a), negates);'),
  fn(
    'uint64_to_float(a: vec2u, kept: u32) -> f32',
    `let width = select(64u - countLeadingZeros(a.y), 32u - countLeadingZeros(a.x), a.y == 0u);
  let lost = vec2u(max(width, kept) - kept, 0u);
  let top = shiftRight_uint64(a, lost);
  return f32(top.x | u32(any(shiftLeft_uint64(top, lost) != a))) * bitcast<f32>((127u + lost.x) << 23u);`,
    'Gathers all but the top `kept` bits into the last of them, so that the result is rounded once.',
  ),
  fn(
    'int64_to_float(a: vec2u, kept: u32) -> f32',
    'return bitcast<f32>(bitcast<u32>(uint64_to_float(negated_if(a, i32(a.y) < 0), kept)) | (a.y & 0x80000000u));',
  ),
  fn('float_to_int32(x: f32) -> i32', 'return select(select(i32(x), 0x7fffffff, x >= 0x1p31f), 0, is_nan(x));'),
  fn(
    'float_to_uint32(x: f32) -> u32',
    'return select(select(u32(x), 0xffffffffu, x >= 0x1p32f), 0u, is_nan(x) | (x < 0.0f));',
  ),
  fn(
    'float_to_uint64(x: f32) -> vec2u',
    `let high = floor(x * 0x1p-32f);
  let inside = vec2u(u32(x - rounded(high * 0x1p32f)), u32(high));
  return select(select(inside, vec2u(0xffffffffu), x >= 0x1p64f), vec2u(), is_nan(x) | (x < 0.0f));`,
  ),
  fn(
    'float_to_int64(x: f32) -> vec2u',
    `let limit = select(vec2u(0xffffffffu, 0x7fffffffu), vec2u(0u, 0x80000000u), x < 0.0f);
  return select(negated_if(float_to_uint64(abs(x)), x < 0.0f), limit, le_float32(0x1p63f, abs(x)));`,
  ),
];

const QUAD_DOT = fn(
  'quadDot_int32(a: i32, b: i32) -> i32',
  `// #if packed_4x8_integer_dot_product
  return dot4I8Packed(u32(a), u32(b));
  // #else
  const up = vec4u(24u, 16u, 8u, 0u);
  return dot((vec4i(a) << up) >> vec4u(24u), (vec4i(b) << up) >> vec4u(24u));
  // #end`,
);

const REPORT_FAULT = fn(
  'report_fault(number: u32, isSigned: bool, index: vec2u) -> i32',
  `if (atomicExchange(&fault[4], 1u) == 0u) {
    atomicStore(&fault[0], number);
    atomicStore(&fault[1], u32(isSigned));
    atomicStore(&fault[2], index.x);
    atomicStore(&fault[3], index.y);
  }
  return 0;`,
  'Records the first fault of a run.',
);

/** The source of each, by its name. One that is an operation has that operation's name and its operands' type. */
export const FUNCTIONS: ReadonlyMap<string, string> = new Map([
  ...FLOATS,
  ...HALVES,
  ...WORDS,
  ...PAIRS,
  ...CASTS,
  QUAD_DOT,
  REPORT_FAULT,
]);
