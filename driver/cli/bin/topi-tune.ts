#!/usr/bin/env node
import { runCommand } from '../command.ts';
import { tuneCommand } from '../tune.ts';

await runCommand('topi-tune', tuneCommand);
