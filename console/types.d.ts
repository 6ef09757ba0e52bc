// The shapes that the console's files share. Of the API's, only the fields that it reads.

declare module "*/xterm.mjs" {
  export * from "@xterm/xterm";
}
declare module "*/addon-fit.mjs" {
  export { FitAddon } from "@xterm/addon-fit";
}

type Child = Node | string | number | false | null | undefined | Child[];
type Tone = "good" | "bad" | "warn" | "info" | "busy" | "plain";

interface Route {
  path: string[];
  query: URLSearchParams;
}

interface Caller {
  tenant: string;
  role: "administrator" | "member" | "auditor";
  principal: string;
  operator: boolean;
}

interface Capacity {
  tenant: {
    name: string;
    sandboxes: number;
    running: number;
    memory_mib: number;
    limits: { sandboxes: number | null; memory_mib: number | null };
  };
  host: null | {
    running: number;
    running_max: number | null;
    memory_mib: number;
    memory_mib_max: number | null;
    waiting: number;
    free_memory_mib: number;
    free_disk_mib: number;
  };
}

interface MachineSize {
  vcpu: number;
  memory_mib: number;
  disk_mib: number;
}

interface Sandbox {
  id: string;
  name: string | null;
  state: string;
  state_reason: { code: string; message: string } | null;
  template: string;
  metadata: Record<string, string | number | boolean>;
  machine: MachineSize | null;
  runtime: string | null;
  accel: string | null;
  isolation: { level: string } | null;
  parent_id: string | null;
  snapshot_id: string | null;
  expires_at: string | null;
  created_at: string;
}

interface TemplateVariant {
  reference: string;
  content_hash: string;
  built_at: string;
  artifact_size_bytes: number;
  resources: MachineSize;
}

interface Template {
  name: string;
  description: string | null;
  variants: TemplateVariant[];
}

interface FileEntry {
  path: string;
  name: string;
  file_type: string;
  size_bytes: number;
  mode: number;
  modified_at: string;
  symlink_target?: string;
}

interface HistoryEvent {
  type: string;
  stream: string;
  link: number;
  hash: string;
  time: string;
  principal: string;
  request_id: string;
  data: any;
}

/** An event in words. */
interface Telling {
  topic: "lifecycle" | "commands" | "files" | "network" | "internal";
  title: string;
  detail?: string;
  tone?: Tone;
}

interface TimelineEntry extends Telling {
  event: HistoryEvent;
  /** The sandbox's, after the event. */
  state: string;
}

/** A process or terminal session, as its events tell it. */
interface Command {
  id: string;
  line: string;
  created: HistoryEvent;
  started?: HistoryEvent;
  ended?: HistoryEvent;
  outputExpired?: boolean;
  resizes: { offset: number; size: TerminalSize }[];
}

interface RecordEntry {
  kind: string;
  program?: number;
  parent?: number;
  user?: string;
  path?: string;
  from?: string;
  argv?: string[];
  is_cut?: boolean;
  code?: number;
  signal?: number;
  address?: string;
  port?: number;
  count?: number;
  text?: string;
}

interface TerminalSize {
  columns: number;
  rows: number;
}
