#!/usr/bin/env node
import { runCommand } from '../dist/driver/cli/command.js';
import { runModelCommand } from '../dist/driver/cli/run.js';

await runCommand('topi-run', runModelCommand);
