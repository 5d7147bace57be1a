#!/usr/bin/env node
import { runCommand } from '../dist/driver/cli/command.js';
import { tuneCommand } from '../dist/driver/cli/tune.js';

await runCommand('topi-tune', tuneCommand);
