// Reads some rows of a job's table, for the table and for the plot.

import { get, hasCode, SLOW } from "../api.js";

/** @typedef {{ columns: string[], rows: { index: number, cells: string[] }[], count: number }} Rows */

/** Gives text if the server refuses the query, as it does a filter with a wrong column. @param {number} job @param {Record<string, unknown>} query @returns {Promise<Rows | string>} */
export function getRows(job, query) {
  return get(`/jobs/${job}/rows`, query, SLOW).catch((error) => {
    if (hasCode(error, "bad_request")) return error.message;
    throw error;
  });
}
