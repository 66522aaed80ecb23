// Numbers, amounts and times as people read them.

export const ZONE = "topology.kubernetes.io/zone";
export const RESOURCES = { cpu: "CPU", memory: "Memory", gpu: "GPUs", mig: "MIG slices", share: "GPU shares", pods: "Pods" };
// The page says how old its data is once it is older than this.
export const OLD_AFTER_SECONDS = 5;
export const resourceName = (resource) => RESOURCES[resource] ?? resource.replace("class:", "");

const BINARY_UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
const oneDecimal = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });

export const number = (value) => oneDecimal.format(value);
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
/** Rounded down, as the commands round it. Bytes can be too many for exact floating point. */
export const percent = (part, whole) => `${whole ? (100n * BigInt(part)) / BigInt(whole) : 0}%`;

export function amount(resource, value) {
  if (resource === "cpu") return value && Math.abs(value) < 1000 ? `${value}m` : number(value / 1000);
  if (resource !== "memory") return number(value);
  const power = Math.min(Math.floor(Math.log2(Math.abs(value) || 1) / 10), BINARY_UNITS.length - 1);
  return `${number(value / 1024 ** power)} ${BINARY_UNITS[power]}`;
}

export const amounts = (held) => Object.entries(held).map(([resource, value]) => `${amount(resource, value)} ${resource === "cpu" ? "CPU" : resource}`).join(", ");

export function duration(seconds) {
  const minutes = Math.floor(seconds / 60);
  const hours = Math.floor(minutes / 60);
  if (hours >= 24) return `${Math.floor(hours / 24)}d ${hours % 24}h`;
  if (hours) return `${hours}h ${minutes % 60}m`;
  return minutes ? `${minutes}m` : `${seconds}s`;
}

export const pairs = (labels) => Object.entries(labels).map((pair) => pair.join("=")).join(", ");

const NAMED = 10;
export const someOf = (names) => names.slice(0, NAMED).join(", ") + (names.length > NAMED ? ` and ${number(names.length - NAMED)} more` : "");

/** A team's policy is named "namespace/name". */
export const policyTitle = (name) => `${name.includes("/") ? "Namespaced" : ""}SpreadPolicy ${name}`;
