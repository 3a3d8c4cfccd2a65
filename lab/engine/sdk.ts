/** A file of `@pulumi/pulumi`: the project's own copy, else the one that firesteel was installed with. */
export function resolveSdk(file: string, project: string): string {
  return require.resolve(`@pulumi/pulumi/${file}`, { paths: [project, __dirname] });
}
