// Apart from the schemas, so that a step which only names hosts need not load them.

/** ssh would take HOST:PORT for a name. */
export const SSH_TARGET = /^(?![^:]*:\d+$)[\w:][\w.:%@+-]*$/;
export const PLACEHOLDER = /^@(\w[\w-]{0,62}):(0|[1-9]\d*)$/;
