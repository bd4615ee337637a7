function [A, ticket] = importArray(varargin)
    % IMPORTARRAY Read an exported array or tree.
    %   A = gpuferry.importArray(KEY) returns a copy of the export that KEY, a ticket or a
    %   name, stands for. A is a gpuArray, on this process's selected GPU, if the export
    %   came from a GPU and this process has one. The same goes for each array of a tree.
    %
    %   [A, TICKET] = gpuferry.importArray(KEY) also returns the ticket that was read.
    %
    %   ... = gpuferry.importArray(KEY, OPTION, VALUE, ...) takes these options:
    %     'Slice'     [FIRST LAST]: read only A(:, ..., FIRST:LAST), or A(FIRST:LAST) of a
    %                 column, and touch nothing else. LAST may be Inf, for the end.
    %     'Path'      Read only one branch of a tree: {'layers', 4, 'w'} is A.layers{4}.w.
    %     'Part'      Read only a box of an array: {3:5, ':', 4} is A(3:5, :, 4). Indices must
    %                 be evenly spaced, and further dimensions are read whole.
    %     'Timeout'   Seconds, or a duration, to wait for a name, up to Inf. Default: 0.
    %     'After'     A ticket: read the name only once it points to a newer one.
    %                 Empty accepts any.
    %     'Release'   If true, release the whole export, once the read succeeded.
    %                 Default: false.
    %     'Location'  'gpu' or 'host': where the result goes, wherever the export came from.
    %     'Route'     The routes allowed: 'mapped', 'peer', 'staged', 'host', or a cell
    %                 array of them. Default: the fastest that works.
    %     'Space'     The space to use. Default: GPUFERRY_SPACE, else 'default'.
    %
    %   'Slice' cuts the last dimension whose size isn't 1, and FIRST = LAST + 1 is empty. 'Path'
    %   counts a cell's or struct array's elements in column order, and one step needs no braces.
    %   'Part' also takes logical masks, and a vector needs only one set of indices. A part of a
    %   dlarray is a plain array.
    %
    %   A reader with 'After' gets the newest export, and skips any that were replaced meanwhile.
    %
    %   Arrays from other languages keep their indices, at the cost of a transposition if they
    %   are row-major, and a 1-D array is a column. Half and float8 types are refused. Python's
    %   dict is a struct, or a containers.Map if a key is no field name. A list or tuple is a
    %   1-by-N cell, None is [], and an int is a double up to flintmax. A sparse array is logical
    %   or double, or single where MATLAB has that.
    %
    %   A reader that lacks a class gets what it holds: a dlarray's array, a string's char, or
    %   a containers.Map for a table or a dictionary.
    %
    %   Example:
    %     gpuferry.exportArray(magic(4), 'Name', 'model');
    %     columns = gpuferry.importArray('model', 'Slice', [2 3]);
    %     [A, ticket] = gpuferry.importArray('model');
    %     gpuferry.exportArray(struct('w', A), 'Name', 'model');  % in any process
    %     rows = gpuferry.importArray('model', 'Path', 'w', 'Part', {1:2, ':'});
    %     B = gpuferry.importArray('model', 'After', ticket, 'Timeout', 60, 'Release', true);
    %
    %   See also gpuferry.exportArray, gpuferry.sum, gpuferry.lastRoutes.

    try
        [pending, A, ticket] = gpuferry.internal.gateway('importArray', varargin{:});
        if pending
            [A, ticket] = gpuferry.internal.resume(pending, 'importArray', varargin);
        end
    catch failure
        rethrow(gpuferry.internal.explainFailure(failure, 'importArray', varargin));
    end
end
