import { onWarning } from '../../ir/warnings.ts';

/** What the synchronous `action` warns of. */
export function warningsOf(action) {
  const warnings = [];
  onWarning((message) => warnings.push(message), action);
  return warnings;
}
