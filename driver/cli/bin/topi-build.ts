#!/usr/bin/env node
import { runCommand } from '../command.ts';
import { buildCommand } from '../build.ts';

await runCommand('topi-build', buildCommand);
