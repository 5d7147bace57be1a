#!/usr/bin/env node
import { runCommand } from '../command.ts';
import { runModelCommand } from '../run.ts';

await runCommand('topi-run', runModelCommand);
