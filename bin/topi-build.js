#!/usr/bin/env node
import { buildCommand } from '../dist/driver/cli/build.js';
import { runCommand } from '../dist/driver/cli/command.js';

await runCommand('topi-build', buildCommand);
