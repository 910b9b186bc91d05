import * as fs from "node:fs";

// Compute Engine's published description of its API, which Google's Python client carries.

const LIBRARY = "/opt/muster-test/moto/lib";

function load() {
  const [python] = fs.readdirSync(LIBRARY);
  const file = `${LIBRARY}/${python}/site-packages/googleapiclient/discovery_cache/documents/compute.v1.json`;
  const { resources, schemas, parameters } = JSON.parse(fs.readFileSync(file, "utf8"));
  const methods = Object.keys(resources)
    .flatMap((name) => Object.keys(resources[name].methods).map((verb) => resources[name].methods[verb]))
    .map((method) => ({
      ...method,
      route: new RegExp(`^/compute/v1/${method.path.replace(/\{\+?(\w+)\}/g, "(?<$1>[^/]+)")}$`),
    }));
  return { methods, schemas, common: parameters };
}

let spec: ReturnType<typeof load>;

/** Each way in which the value is not as the schema has it. */
function faultsOf(value, schema, at): string[] {
  if (schema.$ref) return faultsOf(value, spec.schemas[schema.$ref], at);
  // The provider sends an empty string for a choice that it leaves to the API.
  if (value === null || (value === "" && schema.enum)) return [];
  const unless = (isRight, what) => (isRight ? [] : [`${at} is ${JSON.stringify(value)}, and not ${what}`]);
  if (schema.type === "array")
    return Array.isArray(value)
      ? value.flatMap((item, index) => faultsOf(item, schema.items, `${at}[${index}]`))
      : unless(false, "a list");
  if (schema.type === "object")
    return Object.entries(value).flatMap(([key, inner]) => {
      const field = schema.properties?.[key] ?? schema.additionalProperties;
      return field ? faultsOf(inner, field, `${at}.${key}`) : [`${at}.${key} is no field of ${schema.id}`];
    });
  if (schema.enum) return unless(schema.enum.includes(value), schema.enum.join(" or "));
  // A 64-bit number may be written either way.
  if (/int64$/.test(schema.format ?? "")) return unless(/^-?\d+$/.test(value), "a whole number");
  if (schema.pattern) return unless(new RegExp(`^(${schema.pattern})$`).test(value), schema.pattern);
  return unless(typeof value === (schema.type === "integer" ? "number" : schema.type), schema.type);
}

/** The method that a request is for, such as "instances.insert", the parts of its path, and what is wrong with it. */
export function checkRequest(verb, url: URL, body) {
  spec ??= load();
  const method = spec.methods.find(({ httpMethod, route }) => httpMethod === verb && route.test(url.pathname));
  if (!method) return { faults: [`there is no method ${verb} ${url.pathname}`] };
  const parts = method.route.exec(url.pathname).groups;
  const faults = [
    ...Object.entries(parts).flatMap(([name, value]) => faultsOf(value, method.parameters[name], name)),
    ...[...url.searchParams.keys()]
      .filter((name) => !method.parameters[name] && !spec.common[name])
      .map((name) => `${name} is no parameter`),
    ...(method.request && body ? faultsOf(body, method.request, method.request.$ref) : []),
  ];
  return { method: method.id.replace("compute.", ""), parts, faults };
}
