// Asks the dashboard's server.

const TIMEOUT_MS = 15000;

export async function get(path, query) {
  const response = await fetch(`api/${path}?${new URLSearchParams(query)}`, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (!response.ok) throw new Error((await response.text()).trim());
  return response.json();
}
