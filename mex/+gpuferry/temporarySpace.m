function [space, cleanup] = temporarySpace(varargin)
    % TEMPORARYSPACE Make a space for one run, which leaves nothing behind.
    %   [SPACE, CLEANUP] = gpuferry.temporarySpace returns the name of a new space. Pass
    %   'Space', SPACE to each call of the run, in any process. The space ends, with all that it
    %   holds, when CLEANUP is cleared or this process dies. So a function's space ends when the
    %   function does, also by an error or Ctrl-C, and a script's when the script runs again.
    %
    %   A worker that comes later gets gpuferry:keeperLost, and leaves nothing behind either.
    %
    %   Example:
    %     [space, cleanup] = gpuferry.temporarySpace;
    %     parfor k = 1:4
    %         keys{k} = gpuferry.exportArray(k * ones(3), 'Space', space);
    %     end
    %     S = gpuferry.sum(keys, 'Space', space);
    %     clear cleanup
    %
    %   See also gpuferry.clear, gpuferry.list, onCleanup.

    if nargout < 2
        error('gpuferry:invalidArgument', ...
              ['gpuferry.temporarySpace: the space lasts only as long as the second output. ' ...
               'Call [space, cleanup] = gpuferry.temporarySpace']);
    end

    % The cleanup comes first, so that Ctrl-C can't leave a space without one.
    owner = gpuferry.internal.call('newOwner');
    cleanup = onCleanup(@() gpuferry.internal.gateway(owner));
    space = gpuferry.internal.call('temporarySpace', owner, varargin{:});
end
