// How far a VM has come, by what it prints on its console. This is shown to people, and nothing else rests on it.
const STATES: readonly (readonly [line: RegExp, state: string])[] = [
  [/BdsDxe: (loading|failed to load) Boot/, "in its firmware"],
  [/iPXE .*Open Source Network Boot Firmware/, "asking the boot server"],
  [/Linux version \d/, "booting"],
  [/\[talos\] .*(entering maintenance service|server certificate issued)/, "in maintenance mode"],
  [/\[talos\] .*task install \(|Writing flatcar_production/, "installing"],
  [/\[talos\] .*service\[kubelet\]\(Running\): Health check successful|Started .*kubelet/, "running its kubelet"],
  [/\[talos\] .*machine is running and ready/, "ready"],
  [/\[talos\] .*upgrade sequence: \d+ phase/, "upgrading"],
  [/\[talos\] .*reset sequence: \d+ phase/, "resetting"],
  [/Kernel panic/, "stopped by a kernel panic"],
];

export const stateAfter = (line: string): string | undefined => STATES.find(([pattern]) => pattern.test(line))?.[1];
